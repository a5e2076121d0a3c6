// tests/packaging checks what this prints.
#include "manual/readme/fuseflow.inc"
