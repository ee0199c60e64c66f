driver: labgrid
labgrid: {}
