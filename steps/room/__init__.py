"""Making room on a disk that stays in use, and giving it back."""
