"""Synthetic apartment sales in MOLIT's layout. No real sale, price or address is in them."""

from pathlib import Path

import numpy as np
import pandas as pd

_NOTICE = [
    "SYNTHETIC: made by benchmarks/synthetic.py. These are not real sales.",
    "실거래구분 : 아파트(매매)",
    "시군구 : 전체",
]


def planted_surface(longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """What a place adds to the log price: two dear centres, and a ripple some 6 km long."""
    east, north = (longitude - 129.05) * 91, (latitude - 35.16) * 111
    centres = 0.7 * np.exp(-((east - 9) ** 2 + north**2) / 18) + 0.4 * np.exp(-(east**2 + north**2) / 12)
    return centres + 0.1 * np.sin(east) * np.cos(north)


def _sites(count: int, random: np.random.Generator) -> pd.DataFrame:
    """Complexes in clusters, over a box the size and place of Busan."""
    centres = random.uniform([128.93, 35.08], [129.19, 35.27], size=(max(count // 40, 1), 2))
    dong = random.integers(len(centres), size=count)
    longitude, latitude = (centres[dong] + random.normal(0, 0.005, (count, 2))).round(6).T
    number = np.arange(count)
    return pd.DataFrame(
        {
            "시군구": [f"부산광역시 가상{d % 16 + 1}구 합성{d + 1}동" for d in dong],
            "본번": number // 3 + 1,
            "부번": number % 3,
            "단지명": [f"가상{n + 1}단지" for n in number],
            "도로명": [f"합성로{n // 50 + 1}번길 {n % 50 + 1}" for n in number],
            "경도": longitude,
            "위도": latitude,
        }
    )


def write_sales(folder: Path, count: int = 217_598, sites: int = 4_000, seed: int = 0) -> tuple[Path, Path]:
    """Write synthetic_sales.csv (2010-2024, cp949, none cancelled) and synthetic_locations.csv.

    ln(price) = 6.2 + 0.9 ln(area) + 0.006 floor - 0.012 age + 0.04 (year - 2010) + `planted_surface`
    + an effect of the site (sd 0.1) + noise (sd 0.08), with the price in 10,000 won.
    """
    random = np.random.default_rng(seed)
    places = _sites(min(sites, count), random)
    size = random.lognormal(0, 1, len(places))
    more = random.choice(len(places), count - len(places), p=size / size.sum())
    site = random.permutation(np.concatenate([np.arange(len(places)), more]))
    at = places.iloc[site].reset_index(drop=True)
    day = pd.Timestamp("2010-01-01") + pd.to_timedelta(np.sort(random.integers(5479, size=count)), unit="D")
    built = random.integers(1978, 2011, len(places))[site]
    area = random.choice([39, 59, 59, 74, 84, 84, 84, 114, 134], count) + random.random(len(places))[site]
    floor = random.integers(1, random.integers(6, 46, len(places))[site])
    year = (day.year + day.day_of_year / 366).to_numpy()
    own = 0.9 * np.log(area) + 0.006 * floor - 0.012 * (day.year.to_numpy() - built) + 0.04 * (year - 2010)
    place = planted_surface(*places[["경도", "위도"]].to_numpy().T) + random.normal(0, 0.1, len(places))
    price = np.exp(6.2 + own + place[site] + random.normal(0, 0.08, count)).round(-1).astype(int)
    main, sub = at["본번"].astype(str), at["부번"].astype(str)
    sales = pd.DataFrame(
        {
            "NO": np.arange(1, count + 1),
            "시군구": at["시군구"],
            "번지": main.where(sub == "0", main + "-" + sub),
            "본번": main.str.zfill(4),
            "부번": sub.str.zfill(4),
            "단지명": at["단지명"],
            "전용면적(㎡)": [f"{value:.4f}" for value in area],
            "계약년월": day.year * 100 + day.month,
            "계약일": day.day.astype(str).str.zfill(2),
            "거래금액(만원)": [f"{value:,}" for value in price],
            "층": floor,
            "건축년도": built,
            "도로명": at["도로명"],
            "해제사유발생일": "-",
        }
    )
    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "synthetic_sales.csv", folder / "synthetic_locations.csv"
    with paths[0].open("w", encoding="cp949", newline="") as file:
        file.writelines(f'"{line}"\r\n' for line in _NOTICE)
        sales.to_csv(file, index=False, quoting=1, lineterminator="\r\n")
    places.to_csv(paths[1], index=False)
    return paths


def write_surroundings(folder: Path, cell_m: int = 100) -> tuple[Path, Path]:
    """Write synthetic_grid.txt (SGIS, cells of 100 or 1,000 m) and synthetic_dem.tif around the sales.

    Both are smooth waves. Neither has any effect on the price.
    """
    import rasterio

    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "synthetic_grid.txt", folder / "synthetic_dem.tif"
    # The block 마라 of the national grid starts at (1,100,000, 1,600,000), and 마마 lies north of it.
    east, north = (a.ravel() for a in np.mgrid[26_000:58_000:cell_m, 73_000:102_000:cell_m])
    people = (500 + 450 * np.sin(east / 900) * np.cos(north / 1300)).astype(int)
    digits = len(str(100_000 // cell_m)) - 1
    lines = (
        f"2020^마{'라마'[y // 100_000]}{x // cell_m:0{digits}}{y % 100_000 // cell_m:0{digits}}^to_in_001^{n}\r\n"
        for x, y, n in zip(east, north, people, strict=True)
    )
    paths[0].write_bytes("".join(lines).encode("cp949"))
    down, across = np.mgrid[:1000, :1100] * 30
    heights = 220 * (np.sin(across / 1700) * np.sin(down / 2100)) ** 2
    place = {"crs": "EPSG:5179", "transform": rasterio.Affine(30, 0, 1_126_000, 0, -30, 1_702_000)}
    with rasterio.open(paths[1], "w", "GTiff", 1100, 1000, 1, dtype="float32", **place) as file:
        file.write(heights.astype("float32"), 1)
    return paths
