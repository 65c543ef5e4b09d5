#include "image/oci/info.h"

void image_info_free(struct image_info *info)
{
    json_decref(info->config);
    info->config = NULL;
}
