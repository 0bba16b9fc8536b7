tag: 1
# extra adds two ConfigMaps, one of them marked keep.
extra: true
