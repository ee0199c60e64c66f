"""Who holds a device, and who last switched it on."""
