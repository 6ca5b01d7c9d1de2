<mujoco model="ball and goal">
  <option timestep="0.01"/>
  <visual>
    <quality shadowsize="512"/>
  </visual>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".5 .7 .9" rgb2="1 1 1" width="64" height="64"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".25 .3 .35" rgb2=".3 .35 .4" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="4 4" texuniform="true"/>
  </asset>

  <worldbody>
    <light pos="-0.6 -0.6 2" dir="0.3 0.3 -1"/>
    <camera name="above" pos="0 -0.7 1.3" xyaxes="1 0 0 0 1.3 0.7"/>
    <geom type="plane" size="2 2 0.1" material="tiles"/>
    <body name="goal" mocap="true">
      <geom type="cylinder" size="0.1 0.005" rgba=".1 .9 .2 1" contype="0" conaffinity="0"/>
    </body>
    <body name="ball" pos="0 0 0.08">
      <joint name="x" type="slide" axis="1 0 0" range="-0.45 0.45" damping="2"/>
      <joint name="y" type="slide" axis="0 1 0" range="-0.45 0.45" damping="2"/>
      <geom type="sphere" size="0.07" mass="0.2" rgba="1 .3 .1 1"/>
    </body>
  </worldbody>

  <actuator>
    <motor joint="x" gear="2" ctrlrange="-1 1"/>
    <motor joint="y" gear="2" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
