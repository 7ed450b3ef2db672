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
        if not (self._active and self._active.alive):
            spare, self._spare = self._spare, None
            self._active = spare if spare and spare.alive else Worker(self._recipe)
        return self._active

    def restock(self) -> None:
        """Start a spare if there is none. Call it after a job, so that the start does not slow the job."""
        if self._keeps_spare and not (self._spare and self._spare.alive):
            self._spare = Worker(self._recipe)

    def close(self) -> None:
        for worker in (self._active, self._spare):
            if worker:
                worker.kill()
