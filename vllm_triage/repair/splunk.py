"""Name the container of a Splunk event, whose own fields give only a host and a source."""

import re
from collections.abc import Mapping

# The kubelet's log files, and its links to them.
_POD_LOGS = (
    r"/pods/(?P<namespace>[^_/]+)_(?P<pod>[^_/]+)_[^/]+/(?P<container>[^/]+)/",
    r"/containers/(?P<pod>[^_/]+)_(?P<namespace>[^_/]+)_(?P<container>[^/]+)-[\da-f]{64}\.log",
)
# Docker's `splunk` driver writes this after the line.
_DOCKERS_TAG = r'","source":"std(?:out|err)","tag":"(?P<container>[^"]{1,200})"'
_LONGEST_SOURCE = 1_000


def names_of(raw: str, source: object) -> Mapping[str, str]:
    """Under the fields in which other stores give them."""
    if raw.startswith('{"line":') and (tag := re.search(_DOCKERS_TAG, raw)):
        return tag.groupdict()
    if not isinstance(source, str) or len(source) > _LONGEST_SOURCE:
        return {}
    paths = (re.search(pattern, source) for pattern in _POD_LOGS)
    return next((path.groupdict() for path in paths if path), {"filename": source})
