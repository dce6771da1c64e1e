"""Why a bill is what it is, and what would have made it smaller."""
