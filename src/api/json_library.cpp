// Boost.JSON is compiled here once, so that the daemon needs no Boost library at run time.
#include <boost/json/src.hpp>
