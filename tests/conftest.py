import os

# The arrays are small, so threads inside a test only fight with the tests beside it.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
