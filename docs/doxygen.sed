# Prepares a header for Doxygen.

# Doxygen would look for these friends among the members.
/^ *friend detail::\w+;/d

# It has not seen the namespaces of these specialisations, and leaves out a name that starts like a macro's.
/^struct (Eigen|xt)::/,/^\};/c struct FUSEFLOW_SPECIALISATION;

# Users never name the inline namespaces. Doxygen puts what a linkage block holds in the enclosing namespace.
s/^inline namespace FUSEFLOW_[A-Z]+ \{/extern "C++" {/

# The comment at the top describes the file.
1,/^#pragma once/s,^//( |$),///\1,
1i /// @file

# In a comment, an indented line is code, and a header's name is not an HTML tag.
s,^( *///)   ,\1       ,
\,///,s, (<[a-z_./]+>), `\1`,g
