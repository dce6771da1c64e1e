"""What `serve` tells its user: in the log, on the page and at the targets of `notify.urls`."""
