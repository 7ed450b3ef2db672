"""One worker on duty, and a warm spare to take over when it dies."""

from kernellab.workers.worker import Recipe, Worker


class Pool:
    """Not thread-safe: whoever runs a job holds the pool for the whole of it."""

    def __init__(self, recipe: Recipe, *, spare: bool = True) -> None:
        self._recipe = recipe
        self._keeps_spare = spare
        self._active: Worker | None = None
        self._spare: Worker | None = None

    def warm(self) -> Worker:
        """The worker on duty, which may still be starting."""
        worker = self._active
        if not (worker and worker.alive):
            spare, self._spare = self._spare, None
            worker = self._active = spare if spare and spare.alive else Worker(self._recipe)
        return worker

    def restock(self) -> None:
        """Start a spare if there is none. Call it after a job, so that the start does not slow the job."""
        if self._keeps_spare and self._active and not (self._spare and self._spare.alive):
            self._spare = Worker(self._recipe)

    def close(self) -> None:
        workers, self._active = (self._active, self._spare), None
        for worker in workers:
            if worker:
                worker.kill()
