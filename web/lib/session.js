// Who is logged in. `session.me` and `session.info` are set before any page is shown;
// `may("member")` checks the role. The token is in web storage, which belongs to this port alone. A
// cookie would also go to guests' ports on this host.

/** @typedef {"read_only" | "member" | "administrator" | "operator"} Role */
/**
 * @typedef {object} Me
 * @property {{id: string, email: string} | null} user
 * @property {{id: string, name: string} | null} key
 * @property {{id: string, name: string}} org
 * @property {Role} role
 */
/**
 * @typedef {object} Info
 * @property {string} version
 * @property {string} runtime
 * @property {boolean} emulated
 * @property {number} data_plane_port
 * @property {string | null} [data_plane_url]
 */

export const TOKEN_KEY = "airlock.token";
/** @type {Role[]} */
export const ROLES = ["read_only", "member", "administrator", "operator"];

/** `me` is the answer of /auth/v1/me, and `info` that of /v1/info. */
export const session = /** @type {{me: Me, info: Info}} */ ({});

/** @param {Role} least */
export function may(least) {
  return ROLES.indexOf(session.me.role) >= ROLES.indexOf(least);
}

export function storedToken() {
  return localStorage.getItem(TOKEN_KEY);
}

/** @param {string | null} token */
export function storeToken(token) {
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
}
