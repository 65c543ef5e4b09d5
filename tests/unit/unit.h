/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Ours, from base/error.h, has the same name. Include this header first, and use fail_test(). */
#undef fail
#define fail_test() _fail(__FILE__, __LINE__)
