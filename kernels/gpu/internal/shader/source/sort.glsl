// Groups a batch's visits (a token and one of its experts) by expert, and cuts them into tiles. A workgroup has an expert.

uint expertOf(uint visit) { return uint(floatAt(rowOf(args.routes, 2 * args.used, visit / args.used) + visit % args.used)); }

void run() {
    awaitInputs();
    uint expert = group.x, visits = args.tokens * args.used, earlier = 0, own = 0;
    for (uint visit = thread; visit < visits; visit += THREADS) {
        earlier += expertOf(visit) < expert ? 1 : 0;
        own += expertOf(visit) == expert ? 1 : 0;
    }
    share32(REDUCTION_BYTES + 4 * thread, own);
    uint first = uint(groupAdd(float(earlier), 0)), next = first, end = first;
    for (uint other = 0; other < THREADS; other++) {
        uint theirs = shared32(REDUCTION_BYTES + 4 * other);
        next += other < thread ? theirs : 0;
        end += theirs;
    }
    for (uint visit = thread; visit < visits; visit += THREADS) {
        if (expertOf(visit) != expert) continue;
        put(args.sources + next, visit / args.used);
        put(args.order + visit, next);
        next++;
    }
    // With one spare tile for each expert, none needs to know how many the others fill.
    for (uint tile = thread; first / args.tileTokens + tile <= end / args.tileTokens; tile += THREADS) {
        uint start = min(first + tile * args.tileTokens, end);
        store128(addressOf(args.tiles + 4 * (first / args.tileTokens + expert + tile)), uvec4(expert, start, min(end - start, args.tileTokens), 0));
    }
}
