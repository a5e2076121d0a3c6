#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::complex_and_strings_ops() {
  return also_for<AllButLinalg, Complex64, Complex128, std::string_view>();
}
