/* The template that stands for a registry's image. */
#pragma once

#include "cli/client.h"
#include "store/records.h"

/* No two images share one, and none is a name that a person would choose. Needs no server. */
MUST_USE bool template_of_image(const char *image, char out[TEMPLATE_REFERENCE_SIZE],
                                struct error *err);
/* Of an image that has passed image_reference_parse. */
json_t *plan_for_image(const char *image);
/* Shows the log on standard error. */
MUST_USE bool template_pull_if_new(struct client *client, const char *image, struct error *err);
