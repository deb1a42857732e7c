"""The structure moves that each likelihood proposes, as expected counts."""
