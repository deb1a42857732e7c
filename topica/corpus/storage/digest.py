"""What identifies a corpus, whatever its storage."""

import hashlib
import json
from typing import Any

from topica.corpus.storage import mapped


def fingerprint(counts: Any, vocabulary: list[str]) -> str:
    digest = hashlib.sha256(json.dumps([counts.shape[0], vocabulary]).encode())
    for values, dtype in (counts.indptr, "<i8"), (counts.indices, "<i8"), (counts.data, "<f8"):
        for start in range(0, len(values), 2**17):
            digest.update(values[start : start + 2**17].astype(dtype).data)
            mapped.release(values)
    return digest.hexdigest()
