import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import type { Environment } from '../../config/environment.js';
import { errorCause } from '../../log/errors.js';

/** Where Debian, Red Hat, SUSE, and Alpine or macOS keep theirs. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** Trusts the public authorities that come with Node, those of the system, and those that the environment names. */
export function trustedAuthorities(env: Environment): SecureContext {
  const ca = new Set([
    ...rootCertificates,
    ...certificatesOf('the system', SYSTEM_BUNDLES.find(existsSync), inFile),
    ...certificatesOf('SSL_CERT_FILE', env.SSL_CERT_FILE, inFile),
    ...(env.SSL_CERT_DIR ?? '').split(':').flatMap((path) => certificatesOf('SSL_CERT_DIR', path, inDirectory)),
  ]);
  // As for Docker and kubectl, an intermediate authority is enough.
  const options = { ca: [...ca], allowPartialTrustChain: true };
  return createSecureContext(options);
}

function certificatesOf(owner: string, path: string | undefined, read: (path: string) => string[]): string[] {
  try {
    return path ? read(path) : [];
  } catch (error) {
    throw new Error(`cannot read the certificates of ${owner} in ${path} (${errorCause(error)})`, { cause: error });
  }
}

function inFile(path: string): string[] {
  return readFileSync(path, 'latin1').match(CERTIFICATE) ?? [];
}

function inDirectory(directory: string): string[] {
  return readdirSync(directory)
    .filter((name) => /\.(pem|crt|cer|\d+)$/.test(name))
    .map((name) => join(directory, name))
    .filter(existsSync)
    .flatMap(inFile);
}
