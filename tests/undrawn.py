"""The command, but with the pictures of a run left empty, for tests that need its own process."""

import gc

from oplearn.cli import main

BLANKS = {"findings_of": None, "render": "", "prediction_figure": None, "png": b""}


def leave_undrawn(set_attribute=setattr):
    from oplearn.workflows import results

    for name, blank in BLANKS.items():
        set_attribute(results, name, lambda *_, blank=blank: blank)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as `main` does, but before the imports
    leave_undrawn()
    main()
