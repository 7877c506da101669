import type { IncomingMessage, ServerResponse } from 'node:http';

const MIB = 2 ** 20;
const MAX_BYTES = 3 * MIB;
/** Few pods are larger, and those that are not never have to wait for room. */
const SMALL_BYTES = MIB / 8;
const ROOM_BYTES = 16 * MIB;
/** What a chunk takes besides its bytes. A body that comes a byte at a time would otherwise take hundreds of MiB. */
const CHUNK_OVERHEAD = 512;

/** A request that gets an HTTP error, and no review. */
export class BadRequest extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Reads the bodies of requests, within a limit for each and one for all that are still to be answered. */
export class Bodies {
  #held = 0;

  /** Rejects with a `BadRequest` as soon as it can tell. What is still to come is then thrown away. */
  read(request: IncomingMessage, response: ServerResponse): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const tooLarge = (): void => reject(new BadRequest(413, 'the body is larger than 3 MiB'));
      if (Number(request.headers['content-length']) > MAX_BYTES) return tooLarge();
      const chunks: Buffer[] = [];
      let [length, cost] = [0, 0];
      const take = (chunk: Buffer): void => {
        chunks.push(chunk);
        length += chunk.length;
        cost += chunk.length + CHUNK_OVERHEAD;
        this.#held += chunk.length + CHUNK_OVERHEAD;
        if (length > MAX_BYTES) tooLarge();
        else if (cost > SMALL_BYTES && this.#held > ROOM_BYTES) {
          // The API server then tries again.
          response.setHeader('retry-after', '1');
          reject(new BadRequest(429, 'too many large bodies at once'));
        } else return;
        letGo();
      };
      const letGo = (): void => {
        request.off('data', take);
        this.#held -= cost;
        chunks.length = cost = 0;
      };
      response.once('close', letGo);
      request
        .on('data', take)
        .on('end', () => resolve(Buffer.concat(chunks.splice(0))))
        .on('error', () => reject(new BadRequest(400, 'the body was cut short')));
    });
  }
}
