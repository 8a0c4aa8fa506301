import os
import signal

# The arrays are small, so threads inside a test only fight with the tests beside it.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# A shell starts background jobs with Ctrl-C ignored, and the tests of interrupts would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
