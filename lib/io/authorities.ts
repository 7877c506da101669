import { existsSync, statSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { attempt, errorCause } from '../log/errors.js';
import type { Environment } from '../values/basic.js';
import { readAs } from './as-user.js';
import type { RunAs } from './spawn.js';

/** Where Debian, Red Hat, SUSE, and Alpine or macOS keep their certificate authorities. */
export const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_DIRECTORY = '/etc/ssl/certs';
/** The name that `openssl rehash` gives a certificate. */
const HASHED_NAME = /^[0-9a-f]{8}\.\d+$/;
const CERTIFICATE = /-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----/g;
const LONGEST_FILE = 4 * 1024 * 1024;

const loaded = new Map<string, { versions: string; context: Promise<SecureContext> }>();

export function authoritiesInFile(path: string, runAs?: RunAs): Promise<SecureContext> {
  return loadOnChange([path], runAs, () => certificatesInFile(path, 'the ca-file', runAs));
}

/** The authorities that curl would trust. An image with no bundle gets the public authorities that come with Node. */
export function machineAuthorities(env: Environment, runAs?: RunAs): Promise<SecureContext> {
  const variable = ['CURL_CA_BUNDLE', 'SSL_CERT_FILE'].find((name) => env[name]);
  const bundle = variable ? env[variable] : SYSTEM_BUNDLES.find(existsSync);
  const directories = (env.SSL_CERT_DIR || SYSTEM_DIRECTORY).split(':');
  return loadOnChange([bundle ?? '', ...directories], runAs, async () => [
    ...(bundle ? await certificatesInFile(bundle, variable ?? bundle, runAs) : rootCertificates),
    ...(
      await Promise.all(directories.map((one) => certificatesInDirectory(one, env.SSL_CERT_DIR ? runAs : undefined)))
    ).flat(),
  ]);
}

/** Loading is too slow to repeat for every attempt, so the result is cached until one of the files changes. */
function loadOnChange(
  paths: string[],
  runAs: RunAs | undefined,
  read: () => Promise<string[]>,
): Promise<SecureContext> {
  const key = JSON.stringify([paths, runAs?.user]);
  const stats = paths.map((path) => attempt(() => statSync(path)));
  const versions = JSON.stringify(stats.map((file) => [file?.ino, file?.size, file?.ctimeMs]));
  const last = loaded.get(key);
  if (last?.versions === versions) return last.context;
  // As for curl, an intermediate authority is enough.
  const context = read().then((ca) => createSecureContext({ ca: [...new Set(ca)], allowPartialTrustChain: true }));
  loaded.set(key, { versions, context });
  context.catch(() => loaded.delete(key));
  return context;
}

async function certificatesInFile(path: string, name: string, runAs?: RunAs): Promise<string[]> {
  try {
    const certificates = (await readAs(runAs, path, LONGEST_FILE)).toString('latin1').match(CERTIFICATE);
    if (!certificates) throw new Error('it holds no PEM certificate');
    return certificates;
  } catch (error) {
    throw new Error(`cannot read ${name} (${errorCause(error)})`, { cause: error });
  }
}

async function certificatesInDirectory(directory: string, runAs: RunAs | undefined): Promise<string[]> {
  const certificates: string[] = [];
  // The files are read one at a time, since the limit on descriptors may be low.
  for (const name of await readdir(directory).catch(() => [])) {
    if (HASHED_NAME.test(name))
      certificates.push(...(await certificatesInFile(join(directory, name), name, runAs).catch(() => [])));
  }
  return certificates;
}
