"""The overview `report.html`, each case's viewer, and their pictures. It all needs no torch."""
