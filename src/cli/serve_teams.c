#include "cli/serve_teams.h"

#include "base/text.h"
#include "cli/passwords.h"
#include "control/teams/names.h"

bool team_settings_read(const struct team_flags *flags, struct team_settings *out,
                        struct error *err)
{
    autowipe struct buf password = {0};
    struct refusal why = {0};
    *out = (struct team_settings){.rate_limit = flags->rate_limit};
    if (!flags->admin_email && !flags->admin_password_file)
        return true;
    if (!flags->admin_email || !flags->admin_password_file)
        return fail(err, ERR_INVALID, "--admin-email and --admin-password-file go together");
    if (!email_parse(flags->admin_email, out->admin_email, &why))
        return fail(err, ERR_INVALID, "--admin-email: %s", why.error.text);
    if (!password_read_file(flags->admin_password_file, &password, &why.error) ||
        !password_check(buf_text(&password), &why))
        return fail(err, ERR_INVALID, "--admin-password-file: %s", why.error.text);
    text_copy(out->admin_password, sizeof(out->admin_password), buf_text(&password));
    return true;
}
