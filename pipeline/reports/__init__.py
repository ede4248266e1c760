"""The overview `report.html`, each case's viewer, and their pictures. Nothing here imports torch."""
