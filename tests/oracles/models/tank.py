"""A program that solves x' = u - x exactly and prints few digits, as lab software does."""

import csv
import math
import sys
from pathlib import Path

(start,) = csv.DictReader(Path(sys.argv[1]).read_text().splitlines())
x, before, level, lines = float(start["x"]), 0.0, 0.0, ["t,x,comment"]
for row in csv.DictReader(Path(sys.argv[2]).read_text().splitlines()):
    x = level + (x - level) * math.exp(before - float(row["t"]))
    before, level = float(row["t"]), float(row["u"])
    lines.append(f"{before:.4f},{x:.8g},fine")
if len(sys.argv) > 3:
    print("solving...")
    Path(sys.argv[3]).write_text("\n".join(lines))
else:
    print("\n".join(lines))
