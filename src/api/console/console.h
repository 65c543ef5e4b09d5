/* Serves the web console. Its files are public; all that it shows comes from the API. */
#pragma once

#include "api/native/native.h"

/* For the management listener alone. False if the request is not for the console. */
bool console_answer(const struct native *native, struct http_exchange *exchange);
