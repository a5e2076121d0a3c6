// Macros of <windows.h>, X11 and Qt. They come after other libraries' headers, and before ours.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define near
#define far
#define small char
#define interface struct
#define IN
#define OUT
#define CONST const
#define DELETE 0x10000
#define ERROR 0
#define OPAQUE 2

#define Status int
#define Bool int
#define True 1
#define False 0
#define None 0L
#define Success 0
#define Always 2
#define Above 0
#define Below 1
#define Complex 0
#define Convex 2
#define Expose 12
#define Unsorted 0

#define emit
#define slots
#define signals public
#define foreach for
// NOLINTEND(readability-identifier-naming)
