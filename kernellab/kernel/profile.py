"""What each line of a kernel did in one launch."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from kernellab.compiler.binary import Binary, Entry
from kernellab.hardware import cost
from kernellab.hardware.counts import Counts, LineCounts
from kernellab.hardware.gpus import Geometry, gpu_for
from kernellab.views.html import View
from kernellab.views.profile import COLUMNS, Picture, Row, profile_view

if TYPE_CHECKING:
    import pandas as pd


class Profile:
    """Counts for each source line, from the CPU device. In a notebook it shows as a heat map.

    The counts are of PTX, over the `blocks` that ran. `sampled` says whether those were fewer than the grid.

    >>> copy = kl.RawKernel("__global__ void k(float* y) { y[threadIdx.x] = 1; }", "k")
    >>> profile = copy.profile(1000, 32, (np.zeros(32, np.float32),), blocks=10)
    >>> profile.sampled, profile.blocks, int(profile.table.global_requests.sum())
    (True, 10, 10)
    """

    def __init__(self, binary: Binary, entry: Entry, geometry: Geometry, counts: Counts) -> None:
        self._source, self._name, self._geometry, self._counts = binary.source, entry.name, geometry, counts
        self._gpu = gpu_for(binary.arch)
        self.blocks, self.sampled = counts.blocks, counts.blocks < geometry.blocks
        self.model_cycles = cost.model_cycles(self._gpu, entry.resources, geometry, counts)
        self._floors = cost.floors(self._gpu, entry.resources, geometry, counts)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each line that ran. `active_lanes` is a mean, and `bank_conflicts` the extra passes.

        >>> half = kl.RawKernel("__global__ void k(float* y) { y[threadIdx.x] = 1; }", "k")
        >>> half.profile(1, 16, (np.zeros(16, np.float32),)).table.active_lanes.tolist()
        [16.0]
        """
        import pandas as pd

        table = pd.DataFrame(self._rows, columns=["line", *COLUMNS])
        table.attrs.update(blocks=self.blocks, sampled=self.sampled)
        return table

    @property
    def _rows(self) -> list[Row]:
        return [
            Row(
                c.line,
                c.instructions,
                c.lanes / max(c.instructions, 1),
                c.global_requests,
                c.global_sectors,
                c.shared_requests,
                c.bank_conflicts,
            )
            for c in self._counts.lines
        ]

    def _picture(self) -> Picture | None:
        """Of the line that wastes the most, or if none does, of the one that moves the most."""

        def badness(line: LineCounts) -> tuple[int, int]:
            waste = line.global_sectors - line.ideal_sectors + line.bank_conflicts
            return waste, line.global_sectors + line.shared_requests

        line = max(self._counts.lines, key=badness)
        if not (request := line.worst):
            return None
        return Picture(line.line, **vars(request))

    @cached_property
    def _view(self) -> View:
        total = self._geometry.blocks
        ran = f"a sample of {self.blocks:,} of the {total:,} blocks" if self.sampled else "the whole grid"
        notes = (
            f"Counted on the CPU device, over {ran}. The counts are of PTX instructions, for a warp each; "
            "neighbouring shared accesses that ptxas merges count as one.",
            f"{self.model_cycles:,.0f} modelled cycles on the {self._gpu.name}, "
            f"bound most by {max(self._floors, key=self._floors.__getitem__)}.",
        )
        return profile_view(f"Profile of {self._name}", notes, self._source, self._rows, self._picture())

    def __repr__(self) -> str:
        return self._view.text

    def _repr_html_(self) -> str:
        return self._view._repr_html_()
