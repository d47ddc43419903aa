"""From counts to time: machines, timing, the roofline and utilisation."""
