"""A script that runs an undup command, and then prints its peak resident bytes.

Linux counts a parent's memory in its child's peak, so the test's own process cannot measure it.
"""

import resource
import subprocess
import sys

if __name__ == "__main__":
    exit_status = subprocess.run([sys.executable, "-m", "undup", *sys.argv[1:]]).returncode
    max_rss = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(max_rss * (1 if sys.platform == "darwin" else 1024))
    sys.exit(exit_status)
