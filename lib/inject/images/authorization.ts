import * as v from 'valibot';
import { readJson } from '../json.js';
import type { Credentials } from './credentials.js';
import { type Answer, namedUrl, type Request, type Transport } from './transport.js';

/** A scheme, or NAME=VALUE. */
const CHALLENGE_PART = /([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

const token = v.nullish(v.pipe(v.string(), v.regex(/^[!-~]*$/)), '');
const TokenAnswer = v.object({ token, access_token: token });

export function pullScope(repository: string): string {
  return `repository:${repository}:pull`;
}

/** A registry that a redirect leads to may keep the image under another name, which its challenge or its URL gives. */
export function scopeAfterRedirect(refusal: Answer, repository: string): string {
  const proposed = /^repository:(\S+):[^\s:]+$/.exec(bearerOf(refusal)?.get('scope') ?? '')?.[1];
  const inPath = /^\/v2\/(.+)\/(?:manifests|blobs)\/[^/]+$/.exec(refusal.url.pathname)?.[1];
  return pullScope(proposed ?? inPath ?? repository);
}

/** The `Authorization` header that meets a 401, or nothing if these credentials do not get one. */
export async function authorize(
  refusal: Answer,
  scope: string,
  credentials: Credentials,
  transport: Transport,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (credentials.type === 'access-token') return `Bearer ${credentials.token}`;
  const basic = credentials.type === 'password' ? `Basic ${credentials.encoded}` : undefined;
  const bearer = bearerOf(refusal);
  const [realm, service] = [bearer?.get('realm'), bearer?.get('service')];
  if (!realm) return basic;

  const url = namedUrl(refusal.url, realm);
  // Whatever scope the registry proposes, we ask for no more than to read one repository.
  const fields = { ...(service && { service }), scope };
  let request: Request = { url, authorization: basic };
  if (credentials.type === 'refresh-token') {
    const grant = { grant_type: 'refresh_token', refresh_token: credentials.token, client_id: 'epitaph' };
    request = { url, form: new URLSearchParams({ ...fields, ...grant }) };
  } else for (const [name, value] of Object.entries(fields)) url.searchParams.set(name, value);

  const { status, body } = await transport.send({ ...request, namedBy: refusal }, signal);
  if ([400, 401, 403, 404].includes(status)) return undefined;
  if (status !== 200) throw new Error(`${url.host} answered ${status} when asked for a token: try again later`);
  const answer = readJson(`the answer of ${url.host}`, TokenAnswer, body);
  if (!answer.token && !answer.access_token) throw new Error(`the answer of ${url.host} has no token`);
  return `Bearer ${answer.token || answer.access_token}`;
}

function bearerOf(refusal: Answer): Map<string, string> | undefined {
  return parseChallenges(refusal.header('www-authenticate') ?? '').get('bearer');
}

/** Scheme -> its parameters, all in lower case but the values. One header may hold several challenges. */
function parseChallenges(header: string): Map<string, Map<string, string>> {
  const challenges = new Map<string, Map<string, string>>();
  let parameters = new Map<string, string>();
  for (const [, name = '', inQuotes, bare] of header.matchAll(CHALLENGE_PART)) {
    const value = inQuotes?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) challenges.set(name.toLowerCase(), (parameters = new Map<string, string>()));
    else parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}
