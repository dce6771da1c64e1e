"""The catalogue of metrics, and the counters and gauges that it declares."""
