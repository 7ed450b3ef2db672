"""Limits, occupancy and modelled cost: pure functions of one named GPU per architecture."""
