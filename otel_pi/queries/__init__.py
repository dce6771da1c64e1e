"""A selection goes in and a typed answer comes out. Every figure that is shown comes from here."""
