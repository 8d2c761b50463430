"""The pipeline and the manifest that a fit leaves in its folder."""

import hashlib
import json

import xpod
from xpod.auto.journal import Journal, now
from xpod.auto.pipeline import UnsupervisedPipeline
from xpod.files import replacing
from xpod.saving import save

DEPLOY_ARTIFACT_NAME = "pipeline.xpod"


def persist(pipeline: UnsupervisedPipeline, journal: Journal) -> None:
    """Write the artefact, and then the manifest that describes it."""
    assert journal.folder is not None
    artifact = journal.folder / "deploy" / DEPLOY_ARTIFACT_NAME
    artifact.parent.mkdir(exist_ok=True)
    with replacing(journal.folder / "manifest.json") as manifest, replacing(artifact) as draft:
        save(pipeline, draft)
        content = {
            "run": journal.run,
            "created": now(),
            "xpod_version": xpod.__version__,
            "artifact": artifact.relative_to(journal.folder).as_posix(),
            "sha256": hashlib.sha256(draft.read_bytes()).hexdigest(),
            **pipeline.explain(),
        }
        for part in ("columns_used", "columns_left_out"):  # JSON's keys are text
            content[part] = {str(name): text for name, text in content[part].items()}
        manifest.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        journal.check_cancelled()
