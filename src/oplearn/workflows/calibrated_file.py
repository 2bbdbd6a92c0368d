"""The model file that `oplearn calibrate` writes, and may replace."""

from pathlib import Path

from oplearn.base.errors import OplearnError
from oplearn.base.files import check_writable
from oplearn.base.overwrite import check_replaceable
from oplearn.surrogate.model_file import FILE_NAME, MODEL
from oplearn.surrogate.surrogate import Surrogate

# A key of the header. It is not in the record, so a copy that a user saves does not have it.
WRITTEN_BY = "written_by"


def check_calibrated_target(out: Path, model: Path, *, overwrite: bool) -> None:
    """Refuse `out` now if it cannot be written, or is a file of the user's or `model` itself."""
    if out.suffix != ".safetensors":
        raise OplearnError(f"Cannot write {out}: a model file's name ends in .safetensors.")
    check_writable(out)
    check_replaceable(
        [out],
        "calibrate",
        lambda path: MODEL.read(path)[0].get(WRITTEN_BY) == "calibrate",
        overwrite=overwrite,
        sources=[model, model / FILE_NAME],
    )


def save_calibrated(model: Surrogate, out: Path) -> None:
    model.save(out)
    header, tensors = MODEL.read(out)
    MODEL.write(out, header | {WRITTEN_BY: "calibrate"}, tensors)
