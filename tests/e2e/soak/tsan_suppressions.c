/* Built in, since the launcher and its children have no environment. */
const char *__tsan_default_suppressions(void);

/*
 * libcrypto is not instrumented, so ThreadSanitizer sees its memcpy and memcmp but not the atomics
 * that order them, as when two handshakes first use one trusted root.
 */
const char *__tsan_default_suppressions(void)
{
    return "race:libcrypto.so\n";
}
