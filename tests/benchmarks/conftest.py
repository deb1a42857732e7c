import sys
from pathlib import Path

# The benchmarks are scripts that import their neighbours by bare name.
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
