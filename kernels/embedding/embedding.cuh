// Tokens are int32 [rows, 1]; -1 marks padding, which looks up zeros and adds nothing.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

// tokens, table -> each token's row of the table
struct LookUp {
  static constexpr const char* kName = "LookUp";
  static constexpr const char* kHeader = "kernels/embedding/embedding.cuh";
  Layout table, result;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    const int token = buffers.as<int>(0)[at.row];
    result.store_pack(buffers.at[2], at.row, at.col,
                      token < 0 || token >= table.rows ? splat(0) : table.load_pack(buffers.at[1], token, at.col));
  }
};

// tokens -> 1 in each token's column
struct OneHot {
  static constexpr const char* kName = "OneHot";
  static constexpr const char* kHeader = "kernels/embedding/embedding.cuh";
  Layout result;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    const int token = buffers.as<int>(0)[at.row];
    result.store_pack(buffers.at[1], at.row, at.col,
                      make_pack([&](int i) { return at.col + i == token ? 1.0F : 0.0F; }));
  }
};

// tokens -> [2, vocabulary]: the first row that holds each token, and the row after the last
struct TokenSpans {
  static constexpr const char* kName = "TokenSpans";
  static constexpr const char* kHeader = "kernels/embedding/embedding.cuh";
  int rows, vocabulary;

  static constexpr int items() { return 1; }
  static constexpr TeamShape team() { return {1024}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& team, const Buffers& buffers) const {
    int* first = buffers.as<int>(1);
    int* end = first + vocabulary;
    for (int token = team.member; token < vocabulary; token += Team::kSize) {
      first[token] = rows;
      end[token] = 0;
    }
    team.meet();
    for (int row = team.member; row < rows; row += Team::kSize) {
      const int token = buffers.as<int>(0)[row];
      if (token < 0 || token >= vocabulary) continue;
      team.lower_to(first[token], row);
      team.raise_to(end[token], row + 1);
    }
  }
};

// tokens, their spans, the result's gradient -> the table's gradient
// A team takes one token and adds its rows in order, so the sums repeat without a sort. Most tokens of a large
// vocabulary occur once or never, and their spans spare them the search.
struct SumByToken {
  static constexpr const char* kName = "SumByToken";
  static constexpr const char* kHeader = "kernels/embedding/embedding.cuh";
  static constexpr int kWarp = 32;
  Layout gradient, table;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("tokens", "spans", "rows");
    names.writes("sums");
  }

  constexpr int column_tiles() const { return ceil_div(table.packs(), kWarp); }
  constexpr int items() const { return table.rows * column_tiles(); }
  static constexpr TeamShape team() { return {kWarp}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    constexpr int kOwn = kWarp / Team::kSize;
    const int token = item / column_tiles();
    const int col = (item % column_tiles() * kWarp + team.member * kOwn) * kPack;
    const int end = buffers.as<int>(1)[table.rows + token];
    Pack sums[kOwn] = {};
    for (int base = buffers.as<int>(1)[token]; base < end; base += Team::kSize) {
      const int own_row = base + team.member;
      for (unsigned found = team.vote(own_row < end && buffers.as<int>(0)[own_row] == token); found != 0;
           found &= found - 1) {
        const int row = base + team.first_voter(found);
        for (int i = 0; i < kOwn && col + i * kPack < table.cols; ++i)
          sums[i] = sums[i] + gradient.load_pack(buffers.at[2], row, col + i * kPack);
      }
    }
    for (int i = 0; i < kOwn && col + i * kPack < table.cols; ++i)
      table.store_pack(buffers.at[3], token, col + i * kPack, sums[i]);
  }
};

}  // namespace lockstep
