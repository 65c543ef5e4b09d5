#!/usr/bin/env python3
"""
Not a model: a stand-in for one in coding_agent.py. It knows two patches for samples/project, and
gives the wrong one first, so that there is something to roll back.
"""

import sys

PATCH = """\
--- a/median.py
+++ b/median.py
@@ -1,3 +1,3 @@
 def median(values: list[float]) -> float:
     ordered, middle = sorted(values), len(values) // 2
-    return ordered[middle]
+    return {}
"""
WRONG = "(ordered[middle - 1] + ordered[middle]) / 2"
RIGHT = "(ordered[middle] + ordered[~middle]) / 2"

if __name__ == "__main__":
    prompt = sys.stdin.read()
    if "==> median.py <==" not in prompt:
        sys.exit("The scripted stand-in knows only examples/samples/project. Give a real --model.")
    print(PATCH.format(RIGHT if WRONG in prompt else WRONG), end="")
