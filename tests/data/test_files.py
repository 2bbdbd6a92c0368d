import pytest

from oplearn import OplearnError
from oplearn.base.files import atomic_write, locked, to_json, write_text


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    write_text(tmp_path / "a.txt", "old")

    def fail():
        with atomic_write(tmp_path / "a.txt") as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    with pytest.raises(OplearnError, match="a.txt: No space"):
        fail()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_lock_is_held_by_one_at_a_time(tmp_path):
    with (
        locked(tmp_path / "lock", wait=False),
        pytest.raises(OplearnError, match="Another process"),
        locked(tmp_path / "lock", wait=False),
    ):
        pass


def test_json_is_strict():
    assert to_json({"a": [float("nan"), float("inf"), 1.5]}) == '{"a": [null, null, 1.5]}'
