#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::narrow_integers_ops() {
  return also_for<AllButLinalg, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t>();
}
