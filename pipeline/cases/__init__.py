"""Finding, checking and splitting cases. Only `download` imports torch.

`find` is the way in. Tables, datalists and patterns say outright which files make a case. Loose
files go through these steps, which `loose` runs in order:

1. `names`, `neighbours` and `folders` read what each path says.
2. `grouping` groups the scans that name their sequence, and `adopting` adds the other files.
3. `identities` gives each group its id, its patient and its visit.
4. `choosing` picks its scans and its mask, by `variants` and, where names fail, by the voxels.

`studies` then adds the cases in DICOM files, and `accounting` explains every file that is left.
"""
