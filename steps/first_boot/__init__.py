"""From the export to the everyday boot: a rehearsal, a trial boot, and the commit."""
