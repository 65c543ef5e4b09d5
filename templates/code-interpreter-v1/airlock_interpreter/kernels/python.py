"""Starts IPython's kernel."""

from .launch import launch

launch(
    {
        "IPKernelApp": {"extensions": [f"{__package__}.extension"]},
        "HistoryManager": {"enabled": False},
        "InteractiveShell": {"colors": "nocolor", "display_page": True},
    }
)
