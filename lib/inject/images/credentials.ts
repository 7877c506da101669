/** A token lasts at least a minute, and a helper's new login is noticed in this time. */
export const SECRET_TTL_MS = 45_000;
export const SECRET_CACHE_BYTES = 1024 * 1024;

export type Credentials =
  /** `encoded` is USER:PASSWORD in base 64. */
  | { type: 'password'; encoded: string; from: string }
  /** A refresh token is traded for an access token, which is sent as it is. */
  | { type: 'refresh-token' | 'access-token'; token: string; from: string }
  /** A public image needs none, so `problem` is told only if the registry then refuses. */
  | { type: 'none'; problem?: string };

export function password(pair: string, from: string): Credentials {
  return { type: 'password', encoded: Buffer.from(pair).toString('base64'), from };
}
