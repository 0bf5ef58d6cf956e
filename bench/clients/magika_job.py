"""Tells the types of 60 of the repository's files."""

import job
from magika import Magika


def work():
    found = identifier.identify_paths(paths)
    return {"types": [str(f.output.label) for f in found], "scores": [f.score for f in found]}


kinds = "docs/*.md", "python/redpoll/*.py", "src/base/*.c", "include/redpoll/*.h"
paths = [path for kind in kinds for path in sorted(job.ROOT.glob(kind))[:15]]
identifier = Magika()
job.finish(work)
