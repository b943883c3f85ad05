// Combines one value from each invocation of a team into their sum, their maximum, or whatever else combine() gives.
// A team is TEAM invocations of a group that lie TEAM_STRIDE apart. Both are powers of two, and their product divides
// THREADS. The including shader defines those two, the type PARTIAL, combine(), and `SHARED PARTIAL partial[TEAM > 1 ?
// THREADS : 1]`. It then calls across_team().

PARTIAL combine(PARTIAL a, PARTIAL b, int operation);  // must not depend on the order of a and b

// Combines through shared memory, which needs no extension. The first RUNS members each combine FAN_IN values, and then
// every member combines those results.
PARTIAL across_by_memory(PARTIAL value, int operation) {
    const int FAN_IN = TEAM > 256 ? 32 : TEAM > 64 ? 16 : TEAM > 8 ? 8 : TEAM, RUNS = TEAM / FAN_IN;
    int t = thread_index(), member = remainder(quotient(t, TEAM_STRIDE), TEAM), first = t - member * TEAM_STRIDE;
    ours(partial)[t] = value;
    sync_shared();
    if (member < RUNS) {
        for (int k = 1; k < rolled(FAN_IN); ++k) value = combine(value, ours(partial)[t + k * RUNS * TEAM_STRIDE], operation);
        ours(partial)[t] = value;
    }
    sync_shared();
    value = ours(partial)[first];
    for (int k = 1; k < rolled(RUNS); ++k) value = combine(value, ours(partial)[first + k * TEAM_STRIDE], operation);
    sync_shared();
    return value;
}

#if SUBGROUP > 1
// Combines by shuffles within each run of `members` neighbours of the team, which must lie in one subgroup.
PARTIAL across_neighbours(PARTIAL value, int operation, int members) {
    for (int bit = 0; bit < findMSB(SUBGROUP); ++bit) {
        if (1 << bit < members) value = combine(value, subgroupShuffleXor(value, uint(TEAM_STRIDE << bit)), operation);
    }
    return value;
}

// The NEAR members in a subgroup combine first. Only a team that spans FAR subgroups needs memory and barriers.
PARTIAL across_by_subgroups(PARTIAL value, int operation) {
    const int NEAR = clamp(SUBGROUP / TEAM_STRIDE, 1, TEAM), FAR = TEAM / NEAR, READERS = min(NEAR, FAR);
    value = across_neighbours(value, operation, NEAR);
    if (FAR == 1) return value;
    int place = quotient(thread_index(), TEAM_STRIDE), member = remainder(place, TEAM);
    int first = quotient(place, TEAM) * FAR * TEAM_STRIDE + remainder(thread_index(), TEAM_STRIDE);
    if (remainder(member, NEAR) == 0) ours(partial)[first + quotient(member, NEAR) * TEAM_STRIDE] = value;
    sync_shared();
    first += remainder(member, READERS) * TEAM_STRIDE;
    value = ours(partial)[first];
    for (int k = 1; k < FAR / READERS; ++k) {
        value = combine(value, ours(partial)[first + k * READERS * TEAM_STRIDE], operation);
    }
    sync_shared();
    return across_neighbours(value, operation, READERS);
}
#endif

// Returns the team's result to every member. The whole group must make the call, as it holds barriers.
PARTIAL across_team(PARTIAL value, int operation) {
    if (TEAM == 1) return value;
#if SUBGROUP > 1
    if (TEAM_STRIDE < SUBGROUP) return across_by_subgroups(value, operation);
#endif
    return across_by_memory(value, operation);
}
