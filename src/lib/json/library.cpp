// Boost.JSON is compiled here once, so that no program needs a Boost library at run time.
#include <boost/json/src.hpp>
